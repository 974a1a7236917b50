"""Train the Push-T example's policy, in the same way for each benchmark that compares its runs."""

from itertools import chain, islice, repeat

import torch

from train_pusht import Policy, loss_of


def trained_policy(loader, steps, seed):
    torch.manual_seed(seed)
    policy = Policy()
    optimiser = torch.optim.AdamW(policy.parameters(), 2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for batch in islice(chain.from_iterable(repeat(loader)), steps):
        optimiser.zero_grad()
        loss_of(policy, batch).backward()
        optimiser.step()
        schedule.step()
    return policy
