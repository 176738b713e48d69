/* Each what-if edits the scenario once it is loaded. An undoing changes it before that. */
#include "search/explain.h"

#include "record/fields.h"
#include "scenario/sections.h"
#include "search/goal.h"
#include "search/trials.h"
#include "search/undoings.h"

#include <math.h>

static void scale_events(gt_scenario *scenario, gt_event_kind kind, double factor) {
    gt_conditions *conditions = &scenario->conditions;
    for (gt_event *e = conditions->events; e < conditions->events + conditions->event_count; e++) {
        if (e->kind != (int)kind || e->relative)
            continue;
        e->value *= factor;
        for (size_t i = 0; i < e->trace.count; i++)
            e->trace.points[i].value *= factor;
    }
}

static void change_nothing(gt_scenario *scenario) {
    (void)scenario;
}

/* A transport's defaults follow the hardware. A calibration's constants stay as measured. */
static void retune(gt_scenario *scenario) {
    gt_transport *transport = &scenario->cluster.network.transport, before = *transport;
    if (!scenario->cluster.network.calibration_path[0])
        gt_resolve_transport(scenario);
    transport->run_slowdown = before.run_slowdown;
    transport->run_socket_slowdown = before.run_socket_slowdown;
    transport->run_collective_s = before.run_collective_s;
    transport->run_send_s = before.run_send_s;
}

static void double_bandwidth(gt_scenario *scenario) {
    gt_cluster *cluster = &scenario->cluster;
    gt_fabric *fabric = &cluster->network.fabric;
    for (int g = 0; g < cluster->group_count; g++)
        cluster->groups[g].nic_rate *= 2;
    retune(scenario); /* before the links inside nodes, whose rate tells the GPU's generation */
    /* A measured rate, or TCP's sockets, may hold a node below its NICs. */
    gt_transport *transport = &cluster->network.transport;
    transport->node_rate_limit *= 2;
    transport->socket_rate_limit *= 2;
    for (int g = 0; g < cluster->group_count; g++)
        cluster->groups[g].gpu_link_rate *= 2;
    for (int zone = 0; fabric->uplink_rate && zone < fabric->zones; zone++)
        fabric->uplink_rate[zone] *= 2;
    for (int pair = 0; fabric->wide && pair < fabric->zones * fabric->zones; pair++)
        fabric->wide[pair].rate *= 2;
    scale_events(scenario, GT_EVENT_BANDWIDTH, 2);
}

static void remove_latency(gt_scenario *scenario) {
    gt_network *network = &scenario->cluster.network;
    gt_fabric *fabric = &network->fabric;
    network->latency_s = network->gpu_latency_s = fabric->core_latency_s = 0;
    for (int pair = 0; fabric->wide && pair < fabric->zones * fabric->zones; pair++)
        fabric->wide[pair].latency_s = 0;
    scale_events(scenario, GT_EVENT_LATENCY, 0);
    retune(scenario);
    /* A hop's time in software is latency too, and a calibration cannot tell it from the wire's. */
    for (gt_protocol *p = network->transport.protocols;
         p < network->transport.protocols + GT_PROTOCOLS; p++)
        p->gpu_hop_s = p->network_hop_s = p->ring_step_s = 0;
}

static void remove_stragglers(gt_scenario *scenario) {
    gt_conditions_calm_compute(&scenario->conditions);
    for (gt_node_group *group = scenario->cluster.groups;
         group < scenario->cluster.groups + scenario->cluster.group_count; group++) {
        group->pace *= fmin(group->speed, 1);
        group->speed = fmax(group->speed, 1);
    }
}

static void remove_input(gt_scenario *scenario) {
    scenario->workload.input_s = 0;
}

/* The stated times change with the GPUs, since policies read them. */
static void double_gpu_speed(gt_scenario *scenario) {
    gt_compression *compression = &scenario->compression;
    scenario->workload.forward_s /= 2;
    scenario->workload.backward_s /= 2;
    scenario->workload.optimizer_s /= 2;
    gt_layers_scale(&scenario->workload.model,
                    (gt_step_times){.forward = 0.5, .backward = 0.5, .update = 0.5});
    compression->copy_rate *= 2;
    compression->encode_rate *= 2;
    compression->decode_rate *= 2;
    for (int i = 0; i < compression->measured_count; i++) {
        gt_codec_cost *speed = &compression->measured[i].speed;
        *speed = (gt_codec_cost){2 * speed->encode, 2 * speed->decode, 2 * speed->finish};
    }
}

/* A slowdown that comes and goes is a pause, as garbage collection makes. */
static bool is_pause(const gt_event *event) {
    return event->kind == GT_EVENT_SLOWDOWN && event->every_s > 0;
}

static bool is_slow_gpu(const gt_event *event) {
    return event->kind == GT_EVENT_SLOWDOWN && !is_pause(event);
}

static bool is_slow_link(const gt_event *event) {
    return gt_effect_of(event) != GT_ON_COMPUTE && !event->per_rack;
}

static bool has_event(const gt_scenario *scenario, bool (*matches)(const gt_event *)) {
    const gt_conditions *conditions = &scenario->conditions;
    for (const gt_event *e = conditions->events;
         gt_has_axes(&scenario->layout) && e < conditions->events + conditions->event_count; e++)
        if (matches(e))
            return true;
    return false;
}

static void end_slowdowns(gt_scenario *scenario, bool (*matches)(const gt_event *)) {
    gt_conditions *conditions = &scenario->conditions;
    for (gt_event *e = conditions->events; e < conditions->events + conditions->event_count; e++) {
        e->value = matches(e) ? 1 : e->value;
        for (size_t i = 0; matches(e) && i < e->trace.count; i++)
            e->trace.points[i].value = 1;
    }
}

static void remove_pauses(gt_scenario *scenario) {
    end_slowdowns(scenario, is_pause);
}

static void remove_slow_gpus(gt_scenario *scenario) {
    end_slowdowns(scenario, is_slow_gpu);
}

static void remove_slow_links(gt_scenario *scenario) {
    for (int effect = 0; effect < GT_EFFECTS; effect++)
        scenario->conditions.index.muted[effect] |= effect != GT_ON_COMPUTE;
}

static bool has_neighbour(const gt_conditions *conditions) {
    bool found = false;
    for (int e = 0; e < conditions->event_count; e++)
        found |= conditions->events[e].per_rack;
    return found;
}

static void remove_neighbours(gt_scenario *scenario) {
    gt_conditions *conditions = &scenario->conditions;
    for (gt_event *e = conditions->events; e < conditions->events + conditions->event_count; e++) {
        if (!e->per_rack)
            continue;
        e->relative = true;
        e->value = 1;
        e->trace.count = 0;
    }
}

static void join_sites(gt_scenario *scenario) {
    gt_network *network = &scenario->cluster.network;
    network->fabric.wan = (gt_wide_link){.rate = 1e18, .latency_s = network->latency_s};
    for (int pair = 0; pair < network->fabric.zones * network->fabric.zones; pair++)
        network->fabric.wide[pair] = network->fabric.wan;
    retune(scenario);
}

static void even_out_sequences(gt_scenario *scenario) {
    gt_conditions_even_lengths(&scenario->conditions);
}

static void even_out_stages(gt_scenario *scenario) {
    scenario->layout.even_stages = true;
}

typedef struct what_if {
    const char *change;
    void (*apply)(gt_scenario *scenario);
    bool applies;
} what_if;
enum { MOST_WHAT_IFS = 16 };

/* Gives how many there are. */
static size_t choose_what_ifs(const gt_scenario *scenario, what_if chosen[MOST_WHAT_IFS]) {
    const what_if all[] = {
        {"", change_nothing, true},
        {"double bandwidth", double_bandwidth, true},
        {"no latency", remove_latency, true},
        {"no stragglers", remove_stragglers, true},
        {"GPUs twice as fast", double_gpu_speed, true},
        {"no time to load data", remove_input, scenario->workload.input_s > 0},
        {"stages of equal work", even_out_stages,
         scenario->layout.pp > 1 && gt_has_one_pace(&scenario->cluster)},
        {"sequences of equal length", even_out_sequences, gt_lengths_vary(&scenario->conditions)},
        {"no pauses", remove_pauses, has_event(scenario, is_pause)},
        {"no slow GPU", remove_slow_gpus, has_event(scenario, is_slow_gpu)},
        {"no slow link", remove_slow_links, has_event(scenario, is_slow_link)},
        {"no neighbour on the uplinks", remove_neighbours, has_neighbour(&scenario->conditions)},
        {"every node at one site", join_sites, scenario->cluster.network.fabric.wide}};
    size_t count = 0;
    for (size_t i = 0; i < sizeof all / sizeof all[0]; i++)
        if (all[i].applies)
            chosen[count++] = all[i];
    return count;
}

static gt_status apply(void *what_ifs, json_t *candidate, gt_scenario *scenario, gt_error *error) {
    (void)error;
    if (json_object_get(candidate, "what_if"))
        ((const what_if *)what_ifs)[(int)gt_field(candidate, "what_if")].apply(scenario);
    return GT_OK;
}

/* An undoing may leave no valid layout, and is then passed over. */
static gt_status stop_at_failure(void *context, size_t index, json_t *outcome, gt_error *error) {
    (void)context, (void)index;
    return json_object_get(outcome, "sets") && gt_field(outcome, "status") == GT_ERR_INPUT
               ? GT_OK
               : gt_outcome_status(outcome, error);
}

gt_status gt_explain_gains(const gt_scenario_source *source, const gt_scenario *scenario,
                           bool numeric, json_t **fields, gt_error *error) {
    if (scenario->cluster.network.topology == GT_TOPOLOGY_PLATFORM)
        return GT_FAIL(error, GT_ERR_INPUT, "--explain cannot change the links of a platform file");
    if (scenario->program.roles)
        return GT_FAIL(error, GT_ERR_INPUT, "--explain cannot change a program from a file");
    what_if what_ifs[MOST_WHAT_IFS];
    json_t *tried = json_array(), *gains = json_array(), *losses = json_array();
    for (size_t i = 0, count = choose_what_ifs(scenario, what_ifs); i < count; i++)
        json_array_append_new(
            tried, json_pack("{si ss}", "what_if", (int)i, "change", what_ifs[i].change));
    gt_list_undoings(scenario, tried);
    gt_trials trials = {.source = source,
                        .options.numeric = numeric,
                        .context = what_ifs,
                        .prepare = apply,
                        .heard = stop_at_failure};
    gt_status status = gt_trials_run(&trials, tried, error);
    /* Over the whole job if there is one, since its events may come after the simulated steps. */
    gt_goal goal = {.measure = GT_PACE, .samples = 1};
    double as_it_is_s =
        gt_standing_for(&goal, gt_field_at(json_array_get(tried, 0), "result")).time_s;
    json_array_remove(tried, 0);
    gt_rank(&goal, tried, NULL);
    for (size_t i = 0; i < json_array_size(tried); i++) {
        const json_t *each = json_array_get(tried, i);
        const json_t *result = gt_field_at(each, "result");
        gt_standing standing = gt_standing_for(&goal, result);
        double gain = as_it_is_s / standing.time_s - 1;
        bool undoes = json_object_get(each, "sets");
        if (result) /* a step that takes no time has nothing to gain */
            json_array_append_new(undoes ? losses : gains,
                                  json_pack("{sO so sO* so*}", "change",
                                            json_object_get(each, "change"), "gain",
                                            gt_json_number(isnan(gain) ? 0 : gain), "step_time_s",
                                            gt_field_at(result, "step_time_s.mean"), "fits",
                                            undoes ? json_boolean(!standing.too_large) : NULL));
    }
    *fields =
        json_pack("{so sO*}", "explain", gains, "undone", json_array_size(losses) ? losses : NULL);
    json_decref(losses);
    json_decref(tried);
    return status;
}
