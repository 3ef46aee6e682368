from ._public import celltag as celltag
from ._public import larry as larry
from ._simulate import simulate as simulate
