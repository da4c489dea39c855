task: python_choices
dataset_path: json
dataset_kwargs:
  data_files: examples/tasks/python.jsonl
test_split: train
output_type: multiple_choice
doc_to_text: context
doc_to_choice: choices
doc_to_target: answer
metric_list:
  - metric: acc
metadata:
  version: 1
