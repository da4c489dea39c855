"""What cnfmce writes. Every command keeps these four rules by going through this folder.

1. A file is ours only if its own bytes say so, or a marker or manifest of ours lists it. A name
   proves nothing. What is not ours is never deleted, replaced or skipped as ours. (ownership.py)
2. A run claims its folder before it writes, and checks the claim before it removes or publishes
   anything. (claims.py)
3. A reader sees the old output or the new one, whole. A failed write publishes nothing.
4. Finished work is dropped only when its inputs have changed, or it is damaged. (seals.py)
"""
