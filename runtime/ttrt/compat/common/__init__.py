"""What `ttrt.common` exports: the commands as objects, and the helpers of scripts."""
