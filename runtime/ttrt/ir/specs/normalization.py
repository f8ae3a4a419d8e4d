"""Softmax and the norms."""

from ttrt.ir.specs.spec import Domain, declare, differs_in_cluster, like_first_operand

_VARIANCE = {"running_var": Domain.POSITIVE}

declare("softmax", shape=like_first_operand)
declare("layer_norm", "rms_norm", "dit_rms_norm_unary_fused")
# The mask marks where each group lies within a core's tiles, which `num_groups` already says.
declare("group_norm", tuning=("input_mask",))
declare("batch_norm_inference", domains=_VARIANCE)
declare("batch_norm_training", domains=_VARIANCE, writes=("running_mean", "running_var"))
# `stats` is scratch space for the exchange.
declare("distributed_rms_norm", varies=differs_in_cluster, tuning=("stats",))
declare("rms_norm_pre_all_gather", "layer_norm_post_all_gather")
# `recip` is a table of 1/n that saves the chip from dividing.
declare("layer_norm_pre_all_gather", tuning=("recip",))
