/* Turns the standings of the plans so far into limits on a step's time. */
#include "search/layout_search.h"

#include <math.h>

void gt_raise_ceilings(const gt_bars *bars, gt_standing per_second,
                       double ceilings_s[GT_ROUGHNESSES]) {
    for (const gt_bar *bar = bars->of; bar < bars->of + bars->count; bar++) {
        gt_standing own = per_second;
        own.time_s *= bar->margin;
        double longest_s = gt_longest_step_s(&bar->goal, own, bar->standing);
        for (gt_roughness r = 0; r < GT_ROUGHNESSES; r++)
            ceilings_s[r] = fmax(ceilings_s[r], longest_s * bar->leeway[r]);
    }
}
