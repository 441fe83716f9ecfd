"""The commands about students: `student`, `due`, `extend`, `sent` and `totals`."""
