"""Train on a generator that never ends: each epoch goes on where the last one stopped."""

import torch

import rowfeed as rf


def noisy_waves():
    """Batches of 16 readings of a wave, each with the wave's frequency."""
    times = torch.linspace(0, 1, 16)
    while True:
        frequency = 1 + 2 * torch.rand(64)
        readings = torch.sin(2 * torch.pi * frequency[:, None] * times)
        yield readings + 0.1 * torch.randn_like(readings), frequency


if __name__ == "__main__":
    torch.manual_seed(0)
    waves = rf.from_generator(noisy_waves, batched=True)
    model = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
    # rowfeed seeds the generator, and differently for validation, so one stream serves as both.
    history = rf.fit(
        model, waves, waves, loss=torch.nn.MSELoss(), epochs=5, steps_per_epoch=200, validation_steps=20
    )
    print(f"The frequency is found to within about {history['val_loss'][-1] ** 0.5:.2f}.")
