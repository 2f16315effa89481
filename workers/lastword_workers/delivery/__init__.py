"""The reconciler: fold, render, plan and record are pure, and `owner` runs them."""
