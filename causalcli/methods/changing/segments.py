from causalcli.methods.changing.design import Segments as Segments
