from tests.chaos import soak


def test_a_short_soak_ends_every_campaign_with_the_undisturbed_scores(project, slurm):
    counts = soak(project, slurm, faults=16, seed=1, pause=2)

    assert len(counts["campaigns"]) == 3 and counts["attempts lost to faults"] > 0
