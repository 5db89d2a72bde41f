"""Files to typed tables, and tables to splits. No TensorFlow."""
