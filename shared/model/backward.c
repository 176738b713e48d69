/* Walks a graph's nodes in reverse, and runs again those that recomputation did not keep. */
#include "model/backward.h"

gt_variable *gt_new_gradient(gt_graph *graph, const gt_variable *x) {
    return !x || x->constant ? NULL
                             : gt_graph_variable(graph, x->rows, x->columns, x->gradient_bytes);
}

/* One copy-like operator that reads `a` and `b`, and creates `result`. */
static gt_operator *combine(gt_graph *graph, const char *name, const gt_variable *a,
                            const gt_variable *b, gt_variable *result) {
    gt_operator *op =
        gt_graph_operator(graph, &(gt_operator){.name = name, .kind = GT_OPERATOR_COPY});
    gt_graph_reads(graph, op, a);
    gt_graph_reads(graph, op, b);
    gt_graph_creates(graph, op, result);
    return op;
}

void gt_give_gradient(gt_graph *graph, gt_variable *x, gt_variable *gradient) {
    if (!gradient || x->constant)
        return;
    if (x->gradient || gradient->value_bytes != x->gradient_bytes) {
        gt_variable *total = gt_new_gradient(graph, x);
        combine(graph, x->gradient ? "gradient sum" : "cast", gradient, x->gradient, total);
        gradient = total;
    }
    x->gradient = gradient;
}

void gt_pass_gradient(gt_graph *graph, gt_graph_node *node) {
    for (int i = 0; i < GT_NODE_INPUTS; i++)
        if (node->inputs[i])
            gt_give_gradient(graph, node->inputs[i], node->outputs[0]->gradient);
}

void gt_make_weight_gradient(gt_graph *graph, gt_operator *op, gt_block_weight *weight,
                             int value_bytes, bool in_place) {
    if (!weight || !weight->trainable)
        return;
    bool into_buffer = graph->stack->fused_accumulation && !gt_copies_gradients(graph->setup);
    /* Adding into the buffer reads it and writes it. */
    double adding_bytes = 2 * weight->rows * weight->columns * graph->stack->gradient_bytes;
    gt_graph_uses(graph, op, weight);
    gt_variable *gradient = gt_graph_variable(graph, weight->rows, weight->columns, value_bytes);
    if (!into_buffer || !in_place)
        gt_graph_creates(graph, op, gradient);
    if (into_buffer ? !in_place : value_bytes != graph->stream_bytes) {
        gt_variable *made = gradient;
        gradient = into_buffer ? NULL
                               : gt_graph_variable(graph, weight->rows, weight->columns,
                                                   graph->stream_bytes);
        op = combine(graph, into_buffer ? "accumulate" : "cast", made, NULL, gradient);
        op->weights_only = true;
        gt_graph_uses(graph, op, weight);
    }
    if (into_buffer)
        op->traffic_bytes += adding_bytes;
    else
        weight->gradient = (int16_t)gradient->tensor;
    weight->ready_after = (int16_t)(op - graph->block->operators);
}

void gt_backward_operator(gt_graph *graph, gt_graph_node *node, const gt_operator *described) {
    gt_operator *op = gt_graph_operator(graph, described);
    gt_variable *gradients[GT_NODE_INPUTS];
    for (int i = 0; i < GT_NODE_OUTPUTS; i++)
        gt_graph_reads(graph, op, node->outputs[i] ? node->outputs[i]->gradient : NULL);
    for (int i = 0; i < GT_NODE_SAVES; i++)
        gt_graph_reads(graph, op, node->saves[i]);
    for (int i = 0; i < GT_NODE_INPUTS; i++)
        gt_graph_creates(graph, op, gradients[i] = gt_new_gradient(graph, node->inputs[i]));
    gt_graph_charge(graph, op, node->backward);
    for (int w = 2; w-- > 0;)
        gt_make_weight_gradient(graph, op, node->weights[w], graph->stream_bytes, true);
    for (int i = 0; i < GT_NODE_INPUTS; i++)
        gt_give_gradient(graph, node->inputs[i], gradients[i]);
}

void gt_differentiate(gt_graph *graph, gt_graph_node *node) {
    if (node->done || !node->outputs[0] || !node->outputs[0]->gradient)
        return;
    node->done = true;
    if (node->differentiate)
        node->differentiate(graph, node);
    else
        gt_backward_operator(graph, node, &node->op);
}

static bool saves_anything(const gt_graph_node *node) {
    for (int i = 0; i < GT_NODE_SAVES; i++)
        if (node->saves[i])
            return true;
    return false;
}

static bool saves_own_result(const gt_graph_node *node) {
    for (int i = 0; i < GT_NODE_SAVES; i++)
        if (node->saves[i] && (node->saves[i] == node->extras[0] || node->saves[i]->maker == node))
            return true;
    return false;
}

static void recompute_nodes(gt_graph *graph, gt_graph_node *first, gt_graph_node *last) {
    if (graph->stack->recompute_stops_early) {
        while (last > first && !saves_anything(last))
            last--;
        if (last > first && !saves_own_result(last))
            last--;
    }
    for (gt_graph_node *node = first; node <= last; node++) {
        gt_operator *op = gt_graph_repeat(graph, node);
        if (op) {
            op->recomputed = true;
            op->model_flops = 0;
        }
    }
}

void gt_graph_backward(gt_graph *graph, gt_recompute recompute) {
    gt_graph_node *first = graph->nodes, *last = first + graph->node_count - 1;
    if (recompute == GT_RECOMPUTE_FULL)
        recompute_nodes(graph, first, last);
    for (int n = graph->node_count; n-- > 0;) {
        gt_graph_node *node = first + n, *core = node;
        bool ends_core = node->op.attention_core && (node == last || !node[1].op.attention_core);
        if (recompute == GT_RECOMPUTE_SELECTIVE && ends_core) {
            while (core > first && core[-1].op.attention_core)
                core--;
            recompute_nodes(graph, core, node);
        }
        gt_differentiate(graph, node);
    }
}
