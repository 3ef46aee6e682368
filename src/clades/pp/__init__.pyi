from ._add_clones import add_clones as add_clones
from ._arms import arms as arms
from ._call_clones import call_clones as call_clones
from ._scale_factors import scale_factors as scale_factors
from ._setup import setup as setup
from ._state_graph import state_graph as state_graph
