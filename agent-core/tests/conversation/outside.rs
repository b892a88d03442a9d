//! A host could have written `Conversation` itself.

use std::sync::Arc;

use agent_core::Agent;
use agent_core::store::MemoryStore;
use agent_core::testing::ScriptedProvider;

use crate::support::{id, open, said};

/// It would not compile here if it used anything private of the layer below.
#[allow(dead_code, unused_imports)]
#[path = "../../src/conversation/mod.rs"]
mod conversation;

#[tokio::test]
async fn a_conversation_built_outside_the_crate_writes_the_same_log() {
    let store = MemoryStore::new();
    let agent = Agent::new(ScriptedProvider::new().say("Hello."));
    let outside = conversation::Conversation::open(agent.clone(), Arc::new(store.clone()), id());
    assert!(
        outside
            .await
            .unwrap()
            .send("Hi.")
            .await
            .unwrap()
            .status
            .is_ok()
    );
    assert_eq!(said(&open(agent, &store).await).await, ["Hi.", "Hello."]);
}
