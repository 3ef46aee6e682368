"""Deep Lineage with its authors' settings, written plainly in torch, on folds of clones."""

import copy
import itertools

import numpy as np
import torch
from torch import nn

N_GENES, LATENT, BATCH, MAX_EPOCHS, PATIENCE, MAX_SEQUENCES = 1000, 75, 512, 300, 20, 100


def dense_layers(sizes):
    layers = []
    for a, b in itertools.pairwise(sizes):
        layers += [nn.Linear(a, b), nn.BatchNorm1d(b), nn.LeakyReLU(0.3)]
    return nn.Sequential(*layers[:-2])


class Classifier(nn.Module):
    def __init__(self, n_fates):
        super().__init__()
        self.lstm = nn.LSTM(LATENT, 75, num_layers=2, bidirectional=True, dropout=0.25, batch_first=True)
        self.head = nn.Linear(150, n_fates)

    def forward(self, x):
        hidden = self.lstm(x)[1][0]
        return self.head(torch.cat([hidden[-2], hidden[-1]], dim=1))


def fit(model, loss, x, y, train, validation):
    """Adam with early stopping."""
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    lowest, best, waited = np.inf, None, 0
    for _ in range(MAX_EPOCHS):
        model.train()
        for rows in train[torch.randperm(len(train))].split(BATCH):
            if len(rows) > 1:
                optimiser.zero_grad()
                loss(model(x[rows]), y[rows]).backward()
                optimiser.step()
        model.eval()
        with torch.no_grad():
            error = loss(model(x[validation]), y[validation]).item()
        waited += 1
        if error < lowest:
            lowest, best, waited = error, copy.deepcopy(model.state_dict()), 0
        if waited == PATIENCE:
            break
    model.load_state_dict(best)


def cross_validate(adata, times, label, fold):
    """Out-of-fold accuracy.

    ``label`` and ``fold`` are Series by clone. Every clone must have cells at all of ``times``.
    """
    import scanpy as sc

    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    cells = adata.obs.groupby(["clone", "day"], observed=True).indices
    drawn = [list(itertools.product(*(cells[clone, t] for t in times))) for clone in label.index]
    drawn = [rng.permutation(one)[:MAX_SEQUENCES] for one in drawn]
    sequences, owner = torch.tensor(np.concatenate(drawn)), np.repeat(np.arange(len(label)), [len(d) for d in drawn])
    truth = torch.tensor(label.to_numpy()[owner])
    logged = sc.pp.log1p(adata, copy=True)
    right = 0
    for k in range(fold.max() + 1):
        role = np.where(fold == k, "test", np.where(rng.random(len(fold)) < 1 / 9, "validation", "train"))
        cell_role = role[label.index.get_indexer(adata.obs["clone"])]
        variable = sc.pp.highly_variable_genes(logged[cell_role != "test"], n_top_genes=N_GENES, inplace=False)
        torch.set_num_threads(threads)  # in case scanpy's compiled code changed the count that they share
        x = torch.tensor(logged.X[:, variable["highly_variable"].to_numpy()].toarray())
        sizes = [x.shape[1], 500, 100, LATENT]
        autoencoder = nn.Sequential(nn.Dropout(0.2), dense_layers(sizes), dense_layers(sizes[::-1]))
        rows = [torch.tensor(np.flatnonzero(cell_role == name)) for name in ("train", "validation")]
        fit(autoencoder, nn.MSELoss(), x, x, *rows)
        with torch.no_grad():
            inputs = autoencoder[1](x)[sequences]
        classifier = Classifier(label.max() + 1)
        rows = [torch.tensor(np.flatnonzero(role[owner] == name)) for name in ("train", "validation")]
        fit(classifier, nn.CrossEntropyLoss(), inputs, truth, *rows)
        with torch.no_grad():
            votes = np.zeros((len(label), label.max() + 1))
            test = role[owner] == "test"
            np.add.at(votes, owner[test], classifier(inputs[test]).softmax(dim=1).numpy())
        right += (votes.argmax(axis=1) == label)[fold == k].sum()
    return right / len(label)
