# %% [markdown]
# ## Hand in
#
# 1. Put your name, and your partner's, in `AUTHORS` at the top.
# 2. Choose **Kernel → Restart Kernel and Run All Cells** (on Colab, **Runtime → Restart session and
#    run all**). Scroll through: every check should pass, and no *YOUR ANSWER HERE* should be left.
# 3. Save, and hand in this `.ipynb` file with its plots. If you work in a pair, you both hand it in.
