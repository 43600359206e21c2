"""From planned steps to kernel text and launches."""
