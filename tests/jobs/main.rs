//! Batch jobs: studies, outputs, signals, kills, several devices and Slurm.

#[path = "../common/mod.rs"]
mod common;

mod bounds;
mod damage;
mod devices;
mod extensions;
mod faults;
mod format_1;
mod interruptions;
mod kernels;
mod libraries;
mod library;
mod locks;
mod outputs;
mod pins;
mod slurm;
mod slurm_stand_ins;
mod support;
mod sweep_folders;
mod sweeps;
