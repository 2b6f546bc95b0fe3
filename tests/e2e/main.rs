//! End-to-end tests: the binary and the library, against loopback servers, real files and real processes.

mod acp;
mod agent;
mod cli;
mod compaction;
mod crashes;
mod definitions;
mod embedding;
mod formats;
mod gate;
mod mcp;
mod network;
mod plugins;
mod properties;
mod real_model;
mod repl;
mod sandbox;
mod schedule;
mod scripts;
mod sessions;
mod skill_commands;
mod skills;
mod store;
mod support;
mod waiting;
mod wire;
