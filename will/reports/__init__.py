"""Output for people: progress, scores, predictions, diagrams and the run's report."""
