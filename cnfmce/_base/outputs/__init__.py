"""What cnfmce writes. Every command keeps these rules by going through this folder.

1. A file is ours only if its folder's receipt lists it and it still has that checksum, or if it is
   an output of one file that holds its own. What is not ours is never deleted or replaced.
   (receipts.py, ownership.py, single_files.py, and earlier.py for releases without receipts)
2. A run claims its folder before it writes, and checks the claim before it removes or publishes
   anything. (claims.py)
3. A reader sees the old output or the new one, whole. A failed write publishes nothing.
   (publishing.py, swapping.py)
4. Finished work is dropped only when its own inputs have changed, or it is damaged.
5. Reading never depends on ownership: a reader parses the file and checks its fingerprint.
"""
