"""Train a small classifier with bqpg's optimisers, on the digits that scikit-learn ships.

pip install ".[examples]"
python examples/classifier.py --optimiser NaturalAdam
"""

import argparse

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.distributions import Categorical

import bqpg.optim

NAMES = ["NaturalGradient", "NaturalAdagrad", "NaturalAdam", "NaturalAMSGrad"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--optimiser", choices=NAMES, default="NaturalAdam")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.manual_seed(arguments.seed)

    pixels, digits = load_digits(return_X_y=True)
    images, labels = torch.tensor(pixels / 16).float(), torch.tensor(digits)
    training, held_out = torch.randperm(len(labels)).split(1400)

    model = nn.Sequential(nn.Linear(64, 32), nn.Tanh(), nn.Linear(32, 10))
    optimiser = getattr(bqpg.optim, arguments.optimiser)(
        model.parameters(), lr=0.01, curvature="fisher", damping=0.01, betas=(0.5, 0.5)
    )

    for epoch in range(1, arguments.epochs + 1):
        for rows in training[torch.randperm(len(training))].split(200):

            def predict(batch: torch.Tensor = images[rows]) -> Categorical:
                return Categorical(logits=model(batch))

            optimiser.zero_grad()
            loss = -predict().log_prob(labels[rows]).mean()
            loss.backward()
            optimiser.step(predict)

        accuracy = (model(images[held_out]).argmax(1) == labels[held_out]).float().mean()
        print(f"epoch {epoch}: loss {loss.item():.4f}, held-out accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
