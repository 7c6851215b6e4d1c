"""--cluster, for a command that may read only some columns."""

from causalcli.options import Clustered, Contextual


class SeekingClusters(Clustered):
    def also_read(self, name: str) -> bool:
        """Ids and times say how rows depend on one another, whichever columns were asked for."""
        from causalcli.prepare.roles import may_tell_of_rows

        return self.cluster != "" and self.to(Contextual).context is None and may_tell_of_rows(name)
