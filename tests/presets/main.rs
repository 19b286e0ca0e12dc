//! The presets against recorded and scripted servers, and the language that they are written in.

#[path = "../support/mod.rs"]
mod support;

mod adk;
mod chat;
mod conversations;
mod from_docs;
mod gradio;
mod langchain;
mod mcp;
mod rig;
mod steps;
mod templates;
mod xml;
