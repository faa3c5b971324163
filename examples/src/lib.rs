//! Runs the programs in the README and the manual as tests. The examples are in `bin`.

#![cfg_attr(doctest, doc = include_str!("../../README.md"))]
#![cfg_attr(doctest, doc = include_str!("../../docs/comparing.md"))]
#![cfg_attr(doctest, doc = include_str!("../../docs/figures.md"))]
#![cfg_attr(doctest, doc = include_str!("../../docs/measuring.md"))]
#![cfg_attr(doctest, doc = include_str!("../../docs/recipes.md"))]
#![cfg_attr(doctest, doc = include_str!("../../docs/regions.md"))]
