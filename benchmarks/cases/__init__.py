"""The comparisons, in the table's order. Each takes the `Inputs` and yields `Row`s."""

from cases import shipping, training, tuning, using

CASES = {
    "esc10": training.esc10,
    "esc50": training.esc50,
    "own_data": training.own_data,
    "spread": training.spread,
    "resnet_tuning": tuning.resnet,
    "ast_tuning": tuning.ast,
    "predict": using.predict,
    "embed": using.embed,
    "timeline": using.timeline,
    "transformers": using.transformers,
    "monitor": shipping.monitor,
    "deliver": shipping.deliver,
}
