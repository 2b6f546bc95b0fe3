/* Moves the crates that an ordinary start never runs out from among those that it does. Each page fault maps
   its neighbours too, so this saves both faults and resident memory. */
SECTIONS {
  .text.rare : {
    *(.text.*rmcp* .text.*agent_client_protocol* .text.*serde_with* .text.*serde_path_to_error*
      .text.*jsonschema* .text.*referencing* .text.*num_bigint* .text.*saphyr* .text.*granit* .text.*annotate_snippets*
      .text.*regex* .text.*aho_corasick* .text.*globset* .text.*grep_* .text.*6ignore* .text.*similar*
      .text.*html5ever* .text.*markup5ever* .text.*htmd* .text.*pulldown_cmark* .text.*syntect* .text.*rustyline*
      .text.*rustls* .text.*webpki* .text.*sled* .text.*jiff* .text.*croner*
      .text.*clap_complete* .text.*clap_mangen* .text.*addr2line* .text.*gimli*)
  }
} INSERT AFTER .text;
