title: Optimization Lab
author: the Optimization Lab project
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [".*", "**/.*", autograder, benchmarks, build, demo, docs, homework, labsolvers, node_modules, "notebooks/*/*", tests]

execute:
  execute_notebooks: inline  # so that {eval} can put computed numbers in the prose
  eval_regex: ".*"
  exclude_patterns: ["notebooks/*"]
  raise_on_error: true  # otherwise Sphinx caches the broken page, and the next build passes
  stderr_output: remove-warn
  timeout: 300

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath, smartquotes]

bibtex_bibfiles: [book/references.bib, book/references-second-order.bib, book/references-beyond-smooth.bib]

latex:
  use_jupyterbook_latex: false

sphinx:
  local_extensions:
    booktools.extension: book
  config:
    extensions:  # listed explicitly to exclude Thebe, which raises an error on every page
      - jupyter_book
      - myst_nb
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx-mathjax-offline
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_exercise
      - sphinx_external_toc
      - sphinx_proof
      - sphinx_togglebutton
      - sphinxcontrib.bibtex
      - booktools.extension
    language: en
    myst_dmath_double_inline: true  # parse $$...$$ in a lab as Jupyter does
    autodoc_member_order: bysource
    autodoc_preserve_defaults: true
    autodoc_typehints: none
    napoleon_google_docstring: false
    napoleon_use_rtype: false
    add_module_names: false
    default_role: literal  # for `name` in docstrings
    toc_object_entries: false
    bibtex_reference_style: author_year
    html_copy_source: false
    html_use_index: false
    html_domain_indices: false
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [book.js, slider.js]
    templates_path: [book/_templates]
    html_theme_options:
      home_page_in_toc: true
      navbar_persistent: []  # otherwise there are two search bars, and the mobile menu does not open
      search_bar_text: Search this book
      use_download_button: false
    mathjax3_config:
      tex:
        macros: {R: '\mathbb{R}', E: '\mathbb{E}'}
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
