"""The functions that jobs run. Each fills the folder ``out`` from its arguments, and from other jobs' folders."""
