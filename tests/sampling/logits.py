import torch


def peaked(rows, vocabulary, seed=0, dtype=torch.float32, head=12):
    """A pair with a few likely tokens a row, as a real model gives."""
    generator = torch.Generator().manual_seed(seed)
    neutral = torch.randn(rows, vocabulary, generator=generator) * 2
    likely = torch.randint(vocabulary, (rows, head), generator=generator)
    neutral.scatter_(1, likely, 16 - 3 * torch.rand(rows, head, generator=generator))
    return neutral.to(dtype), (neutral + 2 * torch.randn(rows, vocabulary, generator=generator)).to(dtype)


def flat(rows, vocabulary, seed=0, dtype=torch.float32):
    generator = torch.Generator().manual_seed(seed)
    return tuple(torch.randn(rows, vocabulary, generator=generator).to(dtype) for _ in range(2))
