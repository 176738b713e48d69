"""Checks that whole replicas have the same weights."""

import torch

from ._errors import Error
from ._group import Group
from ._updates import flat

_SAMPLES_A_TENSOR = 16
# Unlike GPUs may round an update differently, and that adds up.
_LEAST_TOLERANCE, _ROUNDINGS = 1e-4, 4


def check_replicas(parameters: list[torch.Tensor], members: Group, when: str, cure: str) -> None:
    """All members call this together, and raise together."""
    own = torch.cat(
        [f[:: -(-len(f) // _SAMPLES_A_TENSOR)].double() for f in map(flat, parameters)]
    ).cpu()
    first = own.clone()
    members.broadcast(first, 0)
    rounding = max(torch.finfo(parameter.dtype).eps for parameter in parameters)
    distance = (own - first).nan_to_num().norm() + (own.isnan() != first.isnan()).sum()
    differs = distance > max(_LEAST_TOLERANCE, _ROUNDINGS * rounding) * first.nan_to_num().norm()
    verdicts = members.share_number(int(differs))
    if any(verdicts):
        raise Error(
            f"the weights of {sum(verdicts)} of {members.size} ranks differ from the first one's "
            f"{when}. {cure}"
        )
