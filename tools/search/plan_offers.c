/* Names offers, and decides which of the scenario's keys hold for each. */
#include "search/plan_offers.h"

#include "base/suggest.h"
#include "record/fields.h"
#include "scenario/sections.h"
#include "scenario/used_nodes.h"

#include <string.h>
#include <strings.h>

static const char *text_of(const gt_yaml_node *map, const char *key) {
    return gt_yaml_get(map, key) ? gt_yaml_get(map, key)->text : "";
}

/* Each level of detail tells more offers apart: their nodes, their prices, their places. */
static json_t *name_in_detail(const gt_yaml_node *offers, const gt_yaml_node *offer, int detail) {
    int number = 1;
    for (const gt_yaml_node *other = offers->first; other != offer; other = other->next)
        number++;
    const char *name = text_of(offer, "name"), *price = text_of(offer, "price");
    const char *nodes = text_of(offer, gt_yaml_get(offer, "machine") ? "machine" : "gpu");
    const char *spot = !name[0] && gt_yaml_get(offer, "interrupted_every") ? " spot" : "";
    name = name[0] ? name : nodes;
    char text[2 * GT_TEXT_MAX];
    if (!name[0])
        snprintf(text, sizeof text, "offer %d%s", number, spot);
    else if (detail == 2)
        snprintf(text, sizeof text, "%.1024s%s (offer %d)", name, spot, number);
    else
        snprintf(text, sizeof text, "%.1024s%s%s%.40s", name, spot,
                 detail && price[0] ? " at " : "", detail ? price : "");
    return gt_json_text(text);
}

json_t *gt_offer_name(const gt_plan_request *request, const gt_yaml_node *offer) {
    const gt_yaml_node *offers = request->settings.offers;
    for (int detail = 0;; detail++) {
        json_t *name = name_in_detail(offers, offer, detail);
        bool taken = false;
        for (const gt_yaml_node *other = offers->first; other; other = other->next) {
            json_t *its_name = name_in_detail(offers, other, detail);
            taken |= other != offer && json_equal(name, its_name);
            json_decref(its_name);
        }
        if (!taken || detail == 2)
            return name;
        json_decref(name);
    }
}

static bool uses_job_key(gt_budget job, const gt_yaml_node *map, const char *key) {
    gt_offer offer;
    if (gt_read_offer((gt_yaml_node *)map, &offer, NULL) != GT_OK)
        return true;
    job.node_mtbf_s = offer.node_mtbf_s > 0 ? offer.node_mtbf_s : job.node_mtbf_s;
    return !gt_budget_key_unused(&job, offer.is_spot, key);
}

static gt_budget stated_job(const gt_plan_request *request) {
    const gt_yaml_node *map = gt_yaml_get(request->yaml.root, "job");
    gt_budget job = {0};
    for (const gt_yaml_node *key = map ? map->first : NULL; key && key->key; key = key->next)
        gt_options_set(gt_budget_options, key->key, key->text, &job, NULL);
    return job;
}

/* A key such as `restart` may be there for the failures of another offer alone. */
static void drop_others_job_keys(const gt_plan_request *request, const int64_t *counts,
                                 json_t *set) {
    const gt_yaml_node *map = gt_yaml_get(request->yaml.root, "job");
    gt_budget job = stated_job(request);
    for (const gt_yaml_node *key = map ? map->first : NULL; key && key->key; key = key->next) {
        bool is_used = false, is_used_here = false;
        const int64_t *count = counts;
        for (const gt_yaml_node *any = request->settings.offers->first; any;
             any = any->next, count++) {
            is_used |= uses_job_key(job, any, key->key);
            is_used_here |= *count > 0 && uses_job_key(job, any, key->key);
        }
        char path[80];
        snprintf(path, sizeof path, "job.%.60s", key->key);
        if (is_used && !is_used_here)
            json_object_set_new(set, path, json_null());
    }
}

void gt_set_mean_mtbf(const gt_plan_request *request, const int64_t counts[GT_MAX_OFFERS],
                      json_t *set) {
    double usual_s = stated_job(request).node_mtbf_s, nodes = 0, failures_per_s = 0;
    const gt_yaml_node *stated = NULL;
    int used = 0;
    for (gt_yaml_node *map = request->settings.offers->first; map; map = map->next, counts++) {
        gt_offer offer;
        if (*counts == 0 || gt_read_offer(map, &offer, NULL) != GT_OK)
            continue;
        double mtbf_s = offer.node_mtbf_s > 0 ? offer.node_mtbf_s : usual_s;
        stated = offer.node_mtbf_s > 0 ? gt_yaml_get(map, "node_mtbf") : stated;
        failures_per_s += mtbf_s > 0 ? (double)*counts / mtbf_s : 0;
        nodes += (double)*counts;
        used++;
    }
    json_object_del(set, "job.node_mtbf");
    if (stated)
        json_object_set_new(set, "job.node_mtbf",
                            used == 1 ? gt_yaml_to_json(stated)
                                      : json_sprintf("%.0fs", nodes / failures_per_s));
}

/* Three letters of its provider begin a preset's name. Without a preset it is as a DGX is. */
static const char *machine_of(const gt_yaml_node *offer) {
    return text_of(offer, "machine")[0] ? text_of(offer, "machine") : "dgx";
}

bool gt_offers_share_network(const gt_yaml_node *a, const gt_yaml_node *b) {
    const char *site = text_of(a, "site");
    return strcmp(site, text_of(b, "site")) == 0 &&
           (site[0] || strncasecmp(machine_of(a), machine_of(b), 3) == 0);
}

bool gt_has_sites(const gt_plan_request *request) {
    const gt_yaml_node *network =
        gt_yaml_get(gt_yaml_get(request->yaml.root, "cluster"), "network");
    return gt_same_name(text_of(network, "topology"), "sites");
}

json_t *gt_offers_set(const gt_plan_request *request, const int64_t counts[GT_MAX_OFFERS]) {
    json_t *groups = json_array(), *used = json_array();
    const int64_t *count = counts;
    int nodes = 0;
    bool leaves_out = false;
    for (const gt_yaml_node *offer = request->settings.offers->first; offer;
         offer = offer->next, count++) {
        if (*count == 0 && !gt_has_sites(request))
            continue;
        json_t *group = gt_yaml_to_json(offer);
        for (const gt_option *row = gt_offer_options; row->name; row++)
            json_object_del(group, row->name);
        json_object_set_new(group, "count", json_integer(*count > 0 ? *count : 1));
        json_array_append_new(groups, group);
        if (*count > 0)
            gt_append_node_range(used, (gt_node_range){.first = nodes, .count = (int)*count});
        leaves_out |= *count == 0;
        nodes += *count > 0 ? (int)*count : 1;
    }
    json_t *set =
        json_pack("{so sO*}", "cluster.nodes", groups, "cluster.use", leaves_out ? used : NULL);
    json_decref(used);
    gt_set_mean_mtbf(request, counts, set);
    drop_others_job_keys(request, counts, set);
    return set;
}

static bool has_same_hardware(const gt_yaml_node *a, const gt_yaml_node *b) {
    static const char *const KEYS[] = {"machine", "gpu",      "gpus", "nic",
                                       "nics",    "gpu_link", "pcie", "nvlink_domain"};
    for (size_t i = 0; i < sizeof KEYS / sizeof KEYS[0]; i++)
        if (!gt_same_name(text_of(a, KEYS[i]), text_of(b, KEYS[i])))
            return false;
    return true;
}

/* It belongs to the scenario's own nodes. Where those name no machine, it belongs to the GPU that
 * it names, or to the only machine on offer. */
bool gt_calibration_is_of(const gt_plan_request *request, const gt_yaml_node *offer,
                          const gt_scenario *base) {
    const gt_yaml_node *nodes = gt_yaml_get(gt_yaml_get(request->yaml.root, "cluster"), "nodes");
    bool names_machine = false, is_only_machine = true;
    for (const gt_yaml_node *group = nodes ? nodes->first : NULL; group; group = group->next) {
        if (has_same_hardware(group, offer))
            return true;
        names_machine |= gt_yaml_get(group, "machine") || gt_yaml_get(group, "gpu");
    }
    for (const gt_yaml_node *other = request->settings.offers->first; other; other = other->next)
        is_only_machine &= has_same_hardware(other, offer);
    const char *gpu = base->cluster.network.calibration.gpu;
    return !names_machine &&
           (gpu[0] ? strcmp(gpu, base->cluster.groups->gpu.name) == 0 : is_only_machine);
}
