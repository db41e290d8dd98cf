//! Runs a program for many particles, on either kind of device.
//!
//! `runner` takes an `ensemble` through a `backend` in waves of particles and slices of time. What is kept of each
//! record is a `tally`, and an ensemble's `accumulator` holds those.

pub mod accumulator;
mod archive;
pub mod backend;
pub mod checks;
pub mod cpu;
mod cuda;
mod devices;
pub mod ensemble;
pub mod histograms;
pub mod loss_curve;
pub mod memory;
mod pace;
pub mod paths;
pub mod pool;
pub mod proof;
pub mod real;
mod repeats;
pub mod runner;
pub mod tally;
