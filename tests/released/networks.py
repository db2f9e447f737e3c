"""Tiny models. Files from `torch.save` name this module and its classes, so they must not move."""

import torch
from torch import nn


class TableNetwork(nn.Module):
    def __init__(self, schema):
        super().__init__()
        self.category = nn.Embedding(schema.cardinalities[0], 2)
        self.token = nn.Embedding(schema.vocab_size, 2)
        self.head = nn.Linear(schema.num_features + 4, len(schema.classes))

    def forward(self, numeric, categorical, input_ids, attention_mask):
        text = (self.token(input_ids) * attention_mask[..., None]).sum(1)
        return self.head(torch.cat([numeric, self.category(categorical[:, 0]), text], 1))


def linear(schema):
    return nn.Sequential(nn.Flatten(), nn.Linear(schema.num_features, len(schema.classes)))


def weights_of(model):
    return torch.cat([weight.detach().flatten() for weight in model.parameters()])
