"""`make bench`: every feature beside its peers, on generated inputs."""
