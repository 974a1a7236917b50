"""Write text for people: dataset summaries, reports, progress and the dataset card."""
