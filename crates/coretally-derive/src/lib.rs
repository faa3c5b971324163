//! The `Stats` derive of coretally. Internal: use it through `coretally`.
