"""Mixture-of-experts layers."""

from ttrt.ir.specs.spec import declare, differs_in_cluster


def _routed(name: str, choices: str, tuning: tuple[str, ...] = ()) -> None:
    """`choices` is the operand that lists the experts of each token."""
    declare(
        name,
        indexes={choices: lambda op: op["expert_mapping"].shape[-2]},
        independent_indexes=False,
        expert_mapping="expert_mapping",
        varies=differs_in_cluster,
        tuning=tuning,
    )


declare("topk_router_gpt", tuning=("num_experts",), discrete=True)
_routed("all_to_all_dispatch", "expert_indices", ("num_devices",))
_routed("all_to_all_combine", "expert_metadata", ("num_devices", "num_experts_per_tok"))
_routed("moe_expert_token_remap", "expert_metadata")
declare(
    "allocate_moe_compute_semaphore",
    tuning=("initial_value", "output_height_shard_dim", "hidden_size"),
)
declare(
    *("all_to_all_dispatch_metadata", "moe_compute", "moe_gpt"),
    *("prepare_moe_compute_w0_w1_weights", "prepare_moe_compute_w2_weights"),
    "selective_reduce_combine",
    refusal="its meaning is a weight or token packing particular to the hardware",
)
