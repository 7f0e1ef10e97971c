"""What a layer reads, as weighted sums of products: enough to refit it, or to rank its units."""

from collections.abc import Sequence

import torch
from torch import Tensor

# The least ridge, as a share of each column's variance. It holds a refit near the trained weights.
# A column that hardly varies gets it on the second share of the mean variance.
_RIDGE, _FLOOR = 0.01, 0.1
# Products are summed in strips of so many columns, and only above the diagonal.
_STRIP = 384
# Units are removed in so many rounds. Those of one round are ranked as if each went alone.
_ROUNDS = 64


class Moments:
    """With a bias, everything is taken around its mean."""

    def __init__(self, has_bias: bool) -> None:
        self._has_bias, self.weight = has_bias, 0.0
        self._rows = 0
        self._sums = self._products = torch.zeros(())

    def add(self, rows: Tensor, weights: Tensor) -> None:
        if not self._products.ndim:
            self._products = rows.new_zeros(rows.shape[1], rows.shape[1])
        weighted = rows * weights[:, None]
        for start in range(0, rows.shape[1], _STRIP):
            strip = slice(start, start + _STRIP)
            self._products[strip, start:].addmm_(weighted[:, strip].T, rows[:, start:])
        self._sums = self._sums + weighted.sum(0)
        self.weight += float(weights.sum())
        self._rows += len(rows)

    def root(self, ridge: float = _RIDGE) -> Tensor:
        """The Cholesky factor of the covariance with its ridge."""
        upper, sums = precise(self._products).triu(), precise(self._sums)
        covariance = upper + upper.triu(1).T
        # The ridge also covers what rounding leaves of a constant column's variance.
        floor = 1e-5 * covariance.diagonal() + 1e-30
        if self._has_bias:
            covariance.addr_(sums, sums, alpha=-1 / self.weight)
        variances = covariance.diagonal()
        variances += ridge * (variances + _FLOOR * variances.mean()) + floor
        return torch.linalg.cholesky(covariance)

    def solve(self, products: Tensor, sums: Tensor) -> tuple[Tensor, Tensor]:
        """The matrix and the bias that best give some targets, from their weighted sums."""
        products, sums, mean = precise(products), precise(sums), precise(self._sums) / self.weight
        if self._has_bias:
            products = products - mean.outer(sums)
        # With about as many columns as rows, a plain fit would only learn those rows by heart.
        ridge = max(_RIDGE, (len(products) / self._rows) ** 2)
        matrix = torch.cholesky_solve(products, self.root(ridge)).T
        return matrix, sums / self.weight - matrix @ mean


def rank_units(readers: Sequence[tuple[Tensor, Moments]], units: int) -> tuple[Tensor, Tensor]:
    """Remove units greedily, by the optimal brain surgeon's rule (Hassibi and Stork, 1993).

    Each reader has its matrix, scaled so that a squared error in its output is the model's.
    Returns the units from the most needed on, and the error that is left with 0, 1, ... of them.
    """
    states = [(precise(m), torch.cholesky_inverse(moments.root())) for m, moments in readers]
    left, removed, errors = torch.arange(units), [], [torch.zeros(1, dtype=torch.float64)]
    while len(left):
        losses = sum(_losses_alone(*state, len(left)) for state in states)
        going = torch.as_tensor(losses).argsort(stable=True)[: -(-units // _ROUNDS)].cpu()
        staying = (
            torch.ones(len(left), dtype=torch.bool).index_fill(0, going, False).nonzero()[:, 0]
        )
        steps = [_without(*state, len(left), going, staying) for state in states]
        states = [(matrix, inverse) for matrix, inverse, _ in steps]
        errors.append(torch.stack([loss for _, _, loss in steps]).sum(0).cpu())
        removed.append(left[going])
        left = left[staying]
    return torch.cat(removed).flip(0), torch.cat(errors).cumsum(0).flip(0)


def precise(tensor: Tensor) -> Tensor:
    """In double precision, which Apple's GPUs lack."""
    return (tensor.cpu() if tensor.is_mps else tensor).double()


def _losses_alone(matrix: Tensor, inverse: Tensor, units: int) -> Tensor:
    width = len(inverse) // units
    blocks = inverse.reshape(units, width, units, width).diagonal(dim1=0, dim2=2).permute(2, 0, 1)
    columns = matrix.reshape(len(matrix), units, width).transpose(0, 1)
    return (torch.linalg.inv(blocks) * (columns.mT @ columns)).sum((1, 2))


def _without(
    matrix: Tensor, inverse: Tensor, units: int, going: Tensor, staying: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The refitted matrix, the inverse covariance of what stays, and what each removal costs."""
    columns = torch.arange(len(inverse), device=inverse.device).view(units, -1)
    gone, kept = columns[going].flatten(), columns[staying].flatten()
    root = torch.linalg.cholesky(inverse[gone][:, gone])
    links = torch.linalg.solve_triangular(root, inverse[gone][:, kept], upper=False)
    lost = torch.linalg.solve_triangular(root, matrix[:, gone].T, upper=False)
    return (
        matrix[:, kept].addmm_(lost.T, links, alpha=-1),
        inverse.index_select(0, kept).index_select(1, kept).addmm_(links.T, links, alpha=-1),
        lost.square().reshape(len(going), -1).sum(1),
    )
