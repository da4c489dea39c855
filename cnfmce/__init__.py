from cnfmce._tokenizer import Tokenizer
