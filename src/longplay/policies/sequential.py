"""The causal sequence models: behaviour cloning with their own encoders."""

from pydantic import Field

from longplay.learning.encoders import EncoderName
from longplay.learning.supervised import SupervisedConfig
from longplay.policies.bc import BC


class GRU4RecConfig(SupervisedConfig):
    encoder: EncoderName = Field("gru", description="How a history becomes a state.")


class GRU4Rec(BC):
    """GRU4Rec (Hidasi et al., 2016), with a softmax loss."""

    Config = GRU4RecConfig


class SASRecConfig(SupervisedConfig):
    encoder: EncoderName = Field("attention", description="How a history becomes a state.")


class SASRec(BC):
    """SASRec (Kang and McAuley, 2018), with a softmax loss."""

    Config = SASRecConfig
