"""The one training loop, and the losses and samplers that it is fed with."""
