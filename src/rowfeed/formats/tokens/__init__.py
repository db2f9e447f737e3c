"""Binary files of token ids: flat ones, NPY, and Megatron's pairs."""
