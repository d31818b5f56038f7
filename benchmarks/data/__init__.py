"""Where subjects come from: phantoms, users' folders, public layouts and manifests."""
