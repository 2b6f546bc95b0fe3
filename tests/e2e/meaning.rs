//! `selkie.embed`, and search with an embedding model.

use serde_json::{Value, json};

use crate::support::*;

/// A text's vector says whether it is about pets. The entries come in reverse order.
fn with_embeddings() -> (World, Model) {
    let server = Model::answering(|request| {
        let entry = |(index, text): (usize, &Value)| {
            let is_of_pets = ["dog", "puppy"].iter().any(|word| text.as_str().unwrap().contains(word));
            json!({ "index": index, "embedding": if is_of_pets { [2, 0] } else { [0, 1] } })
        };
        let data: Value =
            request.body["input"].as_array().unwrap().iter().enumerate().rev().map(entry).collect();
        raw(200, "content-type: application/json\r\n", &json!({ "data": data }).to_string())
    });
    let world = World::new();
    world.configure(&format!(
        "selkie.provider {{ name = 'e', base_url = '{}' }} selkie.setup {{ embedding_model = 'e/small' }}",
        server.url
    ));
    (world, server)
}

#[test]
fn vectors_come_in_the_order_of_the_texts() {
    let (world, server) = with_embeddings();
    let script = "local texts = { 'a dog' } for n = 2, 100 do texts[n] = 'tea' end
        local vectors = selkie.embed(texts) print(selkie.json.encode({ #vectors, vectors[1], vectors[100] }))";
    assert_eq!(world.lua(script).json(), json!([100, [2.0, 0.0], [0.0, 1.0]]));
    has(server.request(0).target, "/embeddings");
    World::new().lua("selkie.embed({ 'x' })").fails("no embedding model is named");
}

#[test]
fn skills_and_memory_are_found_by_meaning_and_their_vectors_are_kept() {
    let (world, server) = with_embeddings();
    world.skill("selkie/skills", "walks", "Exercise for a dog.");
    for _ in 0..2 {
        assert!(world.run(&["skill", "list", "puppy"]).ok().starts_with("walks"));
    }
    assert_eq!(server.requests().iter().filter(|request| request.text.contains("Exercise")).count(), 1);

    world.write("selkie/memory/user.md", "- Likes tea.\n- Has a dog.\n");
    has(world.call("memory_search", json!({ "query": "puppy" })).ok().lines().next().unwrap(), "Has a dog.");
}

#[test]
fn search_goes_by_words_when_the_embedding_model_fails() {
    let world = World::new();
    world.configure(&format!(
        "selkie.provider {{ name = 'e', base_url = '{}', retries = 0 }} selkie.setup {{ embedding_model = 'e/small' }}",
        dead_url()
    ));
    let ran = world.run(&["skill", "list", "debugging"]);
    has(&ran.err, "search goes by words alone");
    has(ran.ok(), "debugging");
}
