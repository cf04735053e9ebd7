"""What is solved: systems, problem files, reference solutions and the tasks made from them."""
