from ._counts import from_counts as from_counts
from ._counts import read_clades as read_clades
from ._export import write_csv as write_csv
from ._readers import read_celltag as read_celltag
from ._readers import read_larry as read_larry
