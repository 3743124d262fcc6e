"""Methods of known cost, against which the meters and the engine are checked."""
