task: python_completion
dataset_path: json
dataset_kwargs:
  data_files: examples/tasks/python.jsonl
test_split: train
output_type: generate_until
doc_to_text: context
doc_to_target: "{{choices[answer]}}"
generation_kwargs:
  until: ["\n"]
  max_gen_toks: 8
filter_list:
  - name: first_word
    filter:
      - function: regex
        regex_pattern: "(\\w+)"
      - function: take_first
metric_list:
  - metric: exact_match
metadata:
  version: 1
