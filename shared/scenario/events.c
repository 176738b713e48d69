/* The `events` section. */
#include "scenario/sections.h"

#include "base/suggest.h"
#include "cluster/selection.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct event_keys {
    gt_event event;
    int64_t uplink;
    char to[GT_TEXT_MAX], trace[GT_TEXT_MAX], site[GT_TEXT_MAX];
} event_keys;

static const double USUAL_DETECTION_S = 10;

#define EVENT(field) offsetof(event_keys, event.field)
const gt_option gt_event_options[] = {
    {"kind", GT_OPTION_CHOICE, EVENT(kind), 0, 0, NULL, "slowdown|bandwidth|latency|failure",
     "What happens."},
    {"rank", GT_OPTION_INTEGER, EVENT(rank), 0, 1e15, NULL, "all",
     "slowdown: the rank, from 0, or `all`."},
    {"node", GT_OPTION_INTEGER, EVENT(node), 0, 1e15, NULL, "all", "The node, from 0, or `all`."},
    {"nic", GT_OPTION_INTEGER, EVENT(nic), 0, 1023, "all", "all",
     "bandwidth: one of the node's NICs, from 0, or `all`."},
    {"site", GT_OPTION_TEXT, offsetof(event_keys, site), 0, 0, NULL, NULL,
     "bandwidth, in place of `node`: the wide-area links to and from this site, or `all`."},
    {"uplink", GT_OPTION_INTEGER, offsetof(event_keys, uplink), 0, 1e15, NULL, "all",
     "bandwidth, in place of `node`: the uplinks of this rack, from 0, or `all`."},
    {"factor", GT_OPTION_NUMBER, EVENT(value), 1e-6, 1e6, NULL, NULL,
     "slowdown: multiplies compute time."},
    {"to", GT_OPTION_TEXT, offsetof(event_keys, to), 0, 0, NULL, NULL,
     "bandwidth: the speed of each NIC, or of a rack's uplinks together. latency: the node's "
     "one-way latency."},
    {"share", GT_OPTION_SHARE, EVENT(value), 1e-9, 1, NULL, NULL,
     "bandwidth: the share that competing traffic leaves."},
    {"trace", GT_OPTION_PATH, offsetof(event_keys, trace), 0, 0, NULL, NULL,
     "A CSV file of times and values, in place of `factor` or `to`."},
    {"loop", GT_OPTION_BOOL, EVENT(loop), 0, 0, "true", NULL,
     "Repeat the trace; otherwise its last value stays."},
    {"start", GT_OPTION_TIME, EVENT(start_s), 0, 1e9, "0s", NULL, "Where in the trace to begin."},
    {"offset", GT_OPTION_TIME, EVENT(offset_s), 0, 1e9, "0s", NULL,
     "Node, rank or rack n is n times this further into the trace."},
    {"from", GT_OPTION_TIME, EVENT(from_s), 0, 1e9, "0s", NULL, "When it starts."},
    {"until", GT_OPTION_TIME, EVENT(until_s), 0, 1e9, NULL, NULL,
     "When it ends; never by default."},
    {"every", GT_OPTION_TIME, EVENT(every_s), 1e-6, 1e9, NULL, NULL,
     "Makes it random: one burst in each period this long, placed anew for each node, rank "
     "or rack."},
    {"duration", GT_OPTION_TIME, EVENT(duration_s), 1e-6, 1e9, NULL, NULL,
     "The length of a burst; goes with `every`."},
    {"detection", GT_OPTION_TIME, EVENT(detection_s), 0, 1e9, NULL, NULL,
     "failure: how long the others take to notice. By default 10s, but a job that goes on without "
     "the node notices as its protocol does."},
    {"silent", GT_OPTION_BOOL, EVENT(silent), 0, 0, NULL, NULL,
     "failure: the node freezes or is cut off, so such a job notices only at its deadline. "
     "Otherwise its connections close, which is noticed at once."},
    {"restart", GT_OPTION_TIME, EVENT(restart_s), 0, 1e9, "30s", NULL,
     "failure: how long the node, and a job that waits for it, take to start again."},
    {0}};

static const char *event_unused(const void *config, const gt_yaml_node *map, const char *key) {
    static const char *const FOREIGN[] = {
        [GT_EVENT_SLOWDOWN] = "site|uplink|nic|to|share|detection|silent|restart",
        [GT_EVENT_BANDWIDTH] = "rank|factor|detection|silent|restart",
        [GT_EVENT_LATENCY] = "site|uplink|nic|rank|factor|share|detection|silent|restart",
        [GT_EVENT_FAILURE] = "site|uplink|nic|rank|factor|to|share|trace|every|duration"};
    if (gt_word_in(FOREIGN[((const event_keys *)config)->event.kind], key))
        return "it belongs to another kind of event";
    if (gt_yaml_get(map, "detection") && strcmp(key, "silent") == 0)
        return "'detection' says when it is noticed";
    if (gt_yaml_get(map, "site") && !gt_yaml_get(map, "uplink") &&
        gt_word_in("node|nic|offset", key))
        return "the event is of a site's links";
    if (gt_yaml_get(map, "uplink") && gt_word_in("node|nic|site", key))
        return "the event is of a rack's uplinks";
    if (!gt_yaml_get(map, "trace") && gt_word_in("loop|start|offset", key))
        return "the event has no trace";
    return NULL;
}

static gt_status read_subject(const gt_cluster *cluster, const gt_yaml_node *map, gt_event *event,
                              gt_error *error) {
    event->per_rank = gt_yaml_get(map, "rank");
    if (event->per_rank == (gt_yaml_get(map, "node") != NULL))
        return GT_FAIL_IN(error, map->at, "this event needs %s, as a number or 'all'",
                          event->kind == GT_EVENT_SLOWDOWN ? "either 'rank' or 'node'" : "'node'");
    const char *key = event->per_rank ? "rank" : "node";
    int64_t index = event->per_rank ? event->rank : event->node;
    int count = event->per_rank ? cluster->ranks
                : event->kind == GT_EVENT_BANDWIDTH || event->kind == GT_EVENT_LATENCY
                    ? cluster->all_nodes
                    : cluster->nodes;
    if (index >= count)
        return GT_FAIL_IN(error, gt_place_of(map, key),
                          "%s %lld is out of range: the cluster has %ss 0 to %d", key,
                          (long long)index, key, count - 1);
    for (int g = 0; event->nic != GT_EVERY && g < cluster->group_count; g++)
        if (event->nic >= cluster->groups[g].nics &&
            (index == GT_EVERY || cluster->group_of[index] == g))
            return GT_FAIL_IN(error, gt_place_of(map, "nic"),
                              "NIC %lld is out of range: the node has NICs 0 to %lld",
                              (long long)event->nic, (long long)cluster->groups[g].nics - 1);
    if (!event->per_rank)
        event->rank = GT_EVERY;
    else
        event->node = index == GT_EVERY ? GT_EVERY : cluster->node_of[index];
    return GT_OK;
}

static gt_status read_site(const gt_cluster *cluster, const gt_yaml_node *map, const char *name,
                           gt_event *event, gt_error *error) {
    const gt_fabric *fabric = &cluster->network.fabric;
    if (!fabric->wide)
        return GT_FAIL_IN(error, gt_place_of(map, "site"), "'site' needs topology: sites");
    event->on_fabric = true;
    event->rank = event->zone = GT_EVERY;
    if (strcmp(name, "all") == 0)
        return GT_OK;
    gt_suggest suggest = {.typed = name};
    for (const gt_node_group *g = cluster->groups; g < cluster->groups + cluster->group_count;
         g++) {
        const char *site = gt_site_name(g);
        if (strcmp(site, name) == 0)
            event->zone = fabric->zone_of[cluster->node_of[g->first_rank]];
        gt_suggest_offer(&suggest, site);
    }
    if (event->zone == GT_EVERY)
        return GT_FAIL_IN(error, gt_place_of(map, "site"),
                          "no node group is at the site '%.60s'; %s", name,
                          gt_suggest_hint(&suggest));
    return GT_OK;
}

static gt_status read_uplink(const gt_fabric *fabric, const gt_yaml_node *map, int64_t rack,
                             gt_event *event, gt_error *error) {
    if (!fabric->uplink_rate)
        return GT_FAIL_IN(error, gt_place_of(map, "uplink"),
                          "'uplink' needs racks; set topology: fat-tree or rail");
    if (rack >= fabric->zones)
        return GT_FAIL_IN(error, gt_place_of(map, "uplink"),
                          "uplink %lld is out of range: the cluster has racks 0 to %d",
                          (long long)rack, fabric->zones - 1);
    event->on_fabric = event->per_rack = true;
    event->rank = GT_EVERY;
    event->zone = (int)rack;
    return GT_OK;
}

/* The job's number for a site of the listed cluster; -1 if it has no nodes there. */
static int site_in_job(const gt_cluster *listed, const gt_cluster *job, int site) {
    for (const gt_node_group *g = job->groups; g < job->groups + job->group_count; g++)
        if (listed->network.fabric.zone_of[g->listed_node] == site)
            return job->network.fabric.zone_of[job->node_of[g->first_rank]];
    return -1;
}

/* An event stays with its hardware, wherever the job has that. False if the job leaves it out. */
static bool follow_hardware(const gt_cluster *listed, const gt_cluster *job, gt_event *event) {
    if (event->on_fabric) {
        event->node = job->all_nodes;
        if (event->per_rack)
            return true;
        return job->network.fabric.wide &&
               (event->zone == GT_EVERY ||
                (event->zone = site_in_job(listed, job, event->zone)) >= 0);
    }
    if (event->node == GT_EVERY || listed == job)
        return true;
    int node = event->node < listed->nodes ? gt_node_listed_as(job, (int)event->node)
                                           : job->nodes + (int)event->node - listed->nodes;
    if (node >= 0 && event->rank != GT_EVERY)
        event->rank = gt_first_rank_of_node(job, node) + gt_local_rank(listed, (int)event->rank);
    event->node = node;
    return node >= 0;
}

static gt_status check_recovers(const gt_yaml_node *map, const gt_event *event, gt_error *error) {
    const gt_trace *trace = &event->trace;
    bool recovers = trace->count == 0 || isfinite(event->until_s) || event->every_s > 0;
    for (size_t i = event->loop ? 0 : trace->count - 1; !recovers && i < trace->count; i++)
        recovers = trace->points[i].value > 0;
    return recovers
               ? GT_OK
               : GT_FAIL_IN(error, gt_place_of(map, "trace"),
                            "the links stay at zero, so the job could not finish; end the outage");
}

static gt_status read_times(const gt_yaml_node *map, gt_event *event, gt_error *error) {
    if (!gt_yaml_get(map, "until"))
        event->until_s = INFINITY;
    if (event->until_s <= event->from_s)
        return GT_FAIL_IN(error, gt_place_of(map, "until"), "'until' must be later than 'from'");
    if ((event->every_s > 0) != (event->duration_s > 0) ||
        (event->every_s > 0 && event->duration_s >= event->every_s))
        return GT_FAIL_IN(error, gt_place_of(map, "duration"),
                          "random bursts need both 'every' and a shorter 'duration'");
    return GT_OK;
}

static gt_status read_value(const gt_yaml_node *map, const event_keys *keys, gt_event *event,
                            gt_error *error) {
    static const char *const SOURCES[] = {"'factor' and 'trace'", "'to', 'share' and 'trace'",
                                          "'to' and 'trace'"};
    static const gt_option_type TYPES[] = {GT_OPTION_NUMBER, GT_OPTION_RATE, GT_OPTION_TIME};
    event->relative = gt_yaml_get(map, "share");
    if (event->relative + !!gt_yaml_get(map, "factor") + !!keys->to[0] + !!keys->trace[0] != 1)
        return GT_FAIL_IN(error, map->at, "this event needs exactly one of %s",
                          SOURCES[event->kind]);
    gt_option_type type = TYPES[event->kind];
    if (keys->trace[0])
        return gt_blame_key(gt_trace_load(keys->trace, type, &event->trace, error), map, "trace",
                            error);
    const gt_option to[] = {{"to", type, 0, type == GT_OPTION_RATE,
                             type == GT_OPTION_RATE ? 1e18 : 1e4, .choices = "bits"},
                            {0}};
    if (keys->to[0])
        return gt_blame_key(gt_options_set(to, "to", keys->to, &event->value, error), map, "to",
                            error);
    return GT_OK;
}

static gt_status load_event(gt_scenario *scenario, gt_yaml_node *map, gt_event *event,
                            gt_error *error) {
    event_keys keys = {0};
    gt_section section = {"an event", {{gt_event_options, &keys, event_unused}}, NULL, "kind"};
    GT_TRY(gt_read_section(&scenario->document, map, &section, error));
    *event = keys.event;
    const gt_cluster *listed = gt_listed_cluster(scenario);
    GT_TRY(gt_yaml_get(map, "uplink")
               ? read_uplink(&listed->network.fabric, map, keys.uplink, event, error)
           : keys.site[0] ? read_site(listed, map, keys.site, event, error)
                          : read_subject(listed, map, event, error));
    GT_TRY(read_times(map, event, error));
    if (event->kind != GT_EVENT_FAILURE)
        GT_TRY(read_value(map, &keys, event, error));
    else if (!gt_yaml_get(map, "detection") && !gt_moves_members(scenario))
        event->detection_s = USUAL_DETECTION_S;
    return event->on_fabric ? check_recovers(map, event, error) : GT_OK;
}

/* An event that holds on every node for the whole job is a key by another name, so the stack tunes
 * itself to it. */
static void tune_to_permanent_events(gt_scenario *scenario) {
    gt_cluster *cluster = &scenario->cluster;
    const gt_conditions *conditions = &scenario->conditions;
    double rate = INFINITY, latency_s = -1;
    for (const gt_event *e = conditions->events; e < conditions->events + conditions->event_count;
         e++) {
        bool permanent = e->node == GT_EVERY && e->nic == GT_EVERY && e->from_s == 0 &&
                         isinf(e->until_s) && e->every_s == 0 && e->trace.count == 0;
        if (permanent && e->kind == GT_EVENT_BANDWIDTH && !e->relative)
            rate = fmin(rate, e->value);
        if (permanent && e->kind == GT_EVENT_LATENCY)
            latency_s = fmax(latency_s, e->value);
    }
    if ((isinf(rate) && latency_s < 0) || cluster->network.calibration_path[0] ||
        cluster->network.topology == GT_TOPOLOGY_PLATFORM)
        return;
    for (int g = 0; isfinite(rate) && g < cluster->group_count; g++)
        cluster->groups[g].nic_rate = rate;
    if (latency_s >= 0)
        cluster->network.latency_s = latency_s;
    gt_resolve_transport(scenario);
}

gt_status gt_load_events(gt_scenario *scenario, gt_yaml_node *list, gt_error *error) {
    if (list->count > GT_MAX_EVENTS)
        return GT_FAIL_IN(error, list->key_at, "over the limit of %d events; use a trace",
                          GT_MAX_EVENTS);
    gt_conditions *conditions = &scenario->conditions;
    *conditions = (gt_conditions){.events = calloc((size_t)list->count + 1, sizeof(gt_event)),
                                  .seed = (uint64_t)scenario->seed,
                                  .jitter = scenario->workload.jitter,
                                  .length_jitter = scenario->workload.length_jitter,
                                  .elastic = gt_moves_members(scenario)};
    if (!conditions->events)
        return GT_FAIL_MEMORY(error);
    for (gt_yaml_node *map = list->first; map; map = map->next) {
        gt_event *event = &conditions->events[conditions->event_count++];
        GT_TRY(load_event(scenario, map, event, error));
        if (follow_hardware(gt_listed_cluster(scenario), &scenario->cluster, event))
            continue;
        gt_trace_free(&event->trace);
        conditions->events[--conditions->event_count] = (gt_event){0};
    }
    GT_TRY(gt_conditions_index(conditions, scenario->cluster.all_nodes, error));
    tune_to_permanent_events(scenario);
    if (gt_listed_cluster(scenario)->all_nodes == 1 &&
        (gt_conditions_have(conditions, GT_EVENT_BANDWIDTH) ||
         gt_conditions_have(conditions, GT_EVENT_LATENCY)))
        gt_warn(scenario->warnings,
                "The cluster is one node, so no traffic meets its bandwidth and "
                "latency events.");
    return GT_OK;
}
