//! Runs what a click asks for: once, and only on what the user has had time to see.

use std::cell::RefCell;
use std::rc::Rc;

use gloo::timers::callback::Timeout;
use wasm_bindgen_futures::spawn_local;
use yew::prelude::*;

use crate::live::use_live;
use crate::relay::{Relay, use_relay};

/// Longer than the interval of a double click.
const GUARD_DELAY_MS: u32 = 700;

/// A request that the user starts, and its last error.
#[derive(Clone)]
pub struct Action {
    relay: Rc<Relay>,
    is_running: Rc<RefCell<bool>>,
    error: UseStateHandle<Option<String>>,
}

#[hook]
pub fn use_action() -> Action {
    let action = Action { relay: use_relay(), is_running: use_mut_ref(|| false), error: use_state(|| None) };
    let (setter, live) = (action.error.setter(), use_live());
    use_effect_with(live.connected, move |_| setter.set(None));
    action
}

impl Action {
    pub fn is_running(&self) -> bool {
        *self.is_running.borrow()
    }

    pub fn render_error(&self) -> Option<Html> {
        self.error.as_deref().map(crate::views::render_error)
    }

    /// Returns a callback that starts `task`, unless a task of this action is running.
    pub fn bind(
        &self,
        task: impl AsyncFnOnce(&Relay) -> Result<(), String> + Clone + 'static,
    ) -> Callback<()> {
        let action = self.clone();
        Callback::from(move |()| {
            let (action, task) = (action.clone(), task.clone());
            if !action.is_running.replace(true) {
                action.error.set(None);
                spawn_local(async move {
                    let result = task(&action.relay).await;
                    action.is_running.replace(false);
                    action.error.set(result.err());
                });
            }
        })
    }
}

/// Returns a click handler that ignores the second click of a double click.
pub fn on_single_click(callback: &Callback<()>) -> Callback<MouseEvent> {
    let callback = callback.clone();
    Callback::from(move |event: MouseEvent| {
        if event.detail() < 2 {
            callback.emit(());
        }
    })
}

#[derive(Properties, PartialEq)]
pub struct Props {
    /// Identifies the button's subject and everything above it that can move it.
    pub layout: String,
    pub label: String,
    #[prop_or_default]
    pub class: &'static str,
    pub on_click: Callback<()>,
}

/// A button that is disabled for a moment after it appears, and after `layout` changes.
#[component]
pub fn GuardedButton(Props { layout, label, class, on_click }: &Props) -> Html {
    let settled_layout = use_state(|| None);
    let setter = settled_layout.setter();
    use_effect_with(layout.clone(), move |layout| {
        let layout = layout.clone();
        setter.set(None);
        let timer = Timeout::new(GUARD_DELAY_MS, move || setter.set(Some(layout)));
        || drop(timer)
    });
    let is_disabled = settled_layout.as_ref() != Some(layout);
    html! { <button class={*class} disabled={is_disabled} onclick={on_single_click(on_click)}>{label}</button> }
}
