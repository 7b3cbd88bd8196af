//! The console: what the agent did, and a place to try scripts. All text from the relay is shown as text.

mod action;
mod app;
mod drafts;
mod editor;
mod format;
mod host;
mod live;
mod loader;
mod relay;
mod route;
mod sign_in;
mod transfer;
mod views;

fn main() {
    yew::Renderer::<sign_in::SignIn>::new().render();
}
