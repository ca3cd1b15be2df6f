"""What a host does next: its jobs, its teams and its share of the budget."""
